from tests.support.builders import NOW
from wherenext.datasets.synthetic import write_city


def test_the_generated_city_is_the_same_for_a_seed(tmp_path):
    for name in ("one", "two"):
        write_city(tmp_path / name, end=NOW, users=5, days=7)
    one, two = ({p.name: p.read_bytes() for p in (tmp_path / n).iterdir()} for n in ("one", "two"))
    assert one == two and len(one) == 4
