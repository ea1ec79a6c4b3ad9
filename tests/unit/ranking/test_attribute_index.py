import random

from wherenext.ranking.attribute_index import AttributeIndex


def test_it_agrees_with_the_places_through_any_updates():
    chance, index, places = random.Random(0), AttributeIndex(), [{} for _ in range(12)]

    def some():
        return {key: chance.choice("xy") for key in chance.sample("abcd", chance.randrange(4))}

    for _ in range(2000):
        row = chance.randrange(1, len(places))
        places[row] = some()
        index.put(row, places[row])
        wanted = some()
        expected = [wanted.items() <= each.items() for each in places[1:]]
        assert index.having(wanted, len(places))[1:].tolist() == expected
