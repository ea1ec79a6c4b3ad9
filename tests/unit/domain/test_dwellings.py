import random
import tomllib
import unicodedata
from importlib.resources import files

import pytest

from wherenext.domain.dwellings import is_dwelling

# For each source of categories: some that are dwellings, and some that are not.
EXAMPLES = {
    "English": (
        "Villa, Cottage, house, HOME, Flat, Friend's House, Luxury Apartments, Home Office,"
        " School Dormitory, Women's Shelter, Homeless Services, Refugee Camp, Shelter",
        "Furniture Shop, Apartment Hotel, Steak House, Steakhouse, Opera House, Private School,"
        " Real Estate Agent, Bus Shelter, Picnic Shelter, Animal Shelter, Warehouse, Village",
    ),
    "OpenStreetMap": (
        "building=house, building=apartments, building=detached, building=semidetached_house,"
        " building=terrace, building=farm, building=ger, building=static_caravan, houseboat,"
        " building:use=residential, social_facility=shelter, social_facility=group_home,"
        " social_facility:for=abused, amenity=social_facility, amenity=refugee_site, nursing_home",
        "building=yes, building=hotel, building=farm_auxiliary, shop=farm, shop=houseware,"
        " amenity=shelter, amenity=animal_shelter, social_facility=food_bank, cuisine=steak_house,"
        " highway=residential, office=estate_agent, tourism=guest_house, tourism=alpine_hut",
    ),
    "Overture": (
        "apartments, condominium, cabin, holiday_rental_home, mobile_home_park, retirement_home,"
        " assisted_living_facility, homeless_shelter, halfway_house, low_income_housing",
        "home_and_garden, home_cleaning, home_developer, home_health_care, mobile_home_dealer,"
        " apartment_agent, housing_authorities, auction_house, private_investigation, farm",
    ),
    "Foursquare": (
        "Home (private), Residential Building (Apartment / Condo), Housing Development,"
        " Fraternity House, College Residence Hall, Trailer Park, Domestic Abuse Treatment Center",
        "Furniture / Home Store, Funeral Home, Ramen /  Noodle House, Corporate Housing Agency,"
        " Home Improvement Service, Club House, Neighborhood, Building",
    ),
    "Spanish": (
        "Casa, Casa (privada), Piso, Vivienda unifamiliar, Urbanización, Casa de acogida",
        "Casa de cambio, Tienda de artículos para el hogar, Refugio de animales, Escuela privada",
    ),
    "Portuguese": (
        "Residência, Moradia, Condomínio, Lar de idosos, Abrigo para mulheres",
        "Casa de câmbio, Casa noturna, Imobiliária, Abrigo de animais",
    ),
    "French": (
        "Maison, Résidence, Immeuble d'habitation, Centre d’hébergement, Foyer de réfugiés",
        "Maison de la culture, Résidence hôtel, Abribus, Refuge pour animaux",
    ),
    "German": (
        "Haus, Wohnung, Mehrfamilienhaus, Wohngebäude, Studentenwohnheim, Frauenhaus",
        "Rathaus, Krankenhaus, Gasthaus, Möbelhaus, Tierheim, Wohnungsbaugesellschaft",
    ),
    "Italian": (
        "Abitazione, Appartamento, Villetta a schiera, Casa di riposo, Centro antiviolenza",
        "Casa editrice, Agenzia immobiliare, Rifugio per animali",
    ),
    "Dutch": (
        "Huis, Eengezinswoning, Woonboot, Daklozenopvang, Blijf-van-mijn-lijfhuis",
        "Ziekenhuis, Gemeentehuis, Kinderopvang, Dierenasiel",
    ),
    "Nordic": (
        "Lägenhet, Bostad, Rækkehus, Enebolig, Íbúð, Omakotitalo, Härbärge, Krisesenter, Turvakoti",
        "Sjukhus, Varuhus, Vandrarhem, Päiväkoti",
    ),
    "Polish": (
        "Dom, Mieszkanie, Budynek mieszkalny, Schronisko dla bezdomnych, Ośrodek dla uchodźców",
        "Dom kultury, Dom towarowy, Schronisko dla zwierząt, Schronisko dla bezdomnych zwierząt",
    ),
    "Russian": (
        "Дом, Жилой дом, Квартира, Жильё, Общежитие, Приют для бездомных",
        "Дом культуры, Товары для дома, Приют для бездомных животных, Ремонт квартир",
    ),
    "Ukrainian": (
        "Будинок, Житловий будинок, Гуртожиток, Притулок для жінок",
        "Будинок культури, Притулок для тварин",
    ),
    "Turkish": (
        "Ev, Daire, SİTE KONUTLARI, Öğrenci Yurdu, Kadın Sığınma Evi",
        "Ev yemekleri, Vergi dairesi, Hayvan barınağı, Apart otel",
    ),
    "Arabic": (
        "منزل, المنزل, بيت, شقة, مبنى سكني, مأوى للمشردين, مخيم للاجئين",
        "شقق فندقية, متجر أثاث, أدوات منزلية, مأوى للحيوانات",
    ),
    "Hindi": ("घर, मकान, आवासीय भवन, रैन बसेरा, महिला आश्रय गृह", "डाक घर, सिनेमा घर, पशु आश्रय"),
    "Indonesian": (
        "Rumah, Rumah tinggal, Apartemen, Kos-kosan, Panti asuhan",
        "Rumah sakit, Rumah makan, Penampungan hewan",
    ),
    "Vietnamese": (
        "Nhà, Nhà riêng, Căn hộ, Chung cư, Nhà tạm lánh",
        "Nhà hàng, Nhà thờ, Nhà thuốc, Khách sạn căn hộ",
    ),
    "Thai": ("บ้าน, คอนโดมิเนียม, หอพักนักศึกษา, ศูนย์พักพิง", "ร้านของแต่งบ้าน, ศูนย์พักพิงสัตว์"),
    "Chinese": (
        "家, 住宅小区, 公寓, 別墅, 学校宿舍, 妇女庇护所",
        "家具店, 酒店式公寓, 国家公园, 动物收容所, 动物救助站, 动物庇护所",
    ),
    "Japanese": (
        "自宅, マンション, ｱﾊﾟｰﾄ, 集合住宅, 老人ホーム, 女性シェルター",
        "ホームセンター, ステーキハウス, 住宅展示場, アパートホテル",
    ),
    "Korean": ("집, 아파트, 단독주택, 학교 기숙사, 노숙인 쉼터", "술집, 빵집, 동물보호소, 부동산"),
    "paths": (
        "Community and Government > Residential Building > Apartment or Condo,"
        " Residential Building > Other, Social Services > Shelter, Real Estate Service>Casa",
        "Retail > Furniture and Home Store, Home > Restaurants,"
        " Business and Professional Services > Home Improvement Service > Carpenter",
    ),
}


def spellings(category):
    plain = "".join(
        letter
        for letter in unicodedata.normalize("NFD", category)
        if not "\u0300" <= letter <= "\u036f"
    )
    is_latin = plain.isascii()
    return {
        category,
        category.upper(),
        f" {category.lower()} ",
        category.replace(" ", "_"),
        unicodedata.normalize("NFD", category),
        plain if is_latin else category,
        f"Places > {category}",
        category if "=" in category else f"type={category}",
    }


@pytest.mark.parametrize("source", EXAMPLES)
def test_dwellings_are_told_from_other_places_however_they_are_spelled(source):
    for examples, expected in zip(EXAMPLES[source], (True, False), strict=True):
        written = [text for one in examples.split(", ") for text in spellings(one)]
        assert [text for text in written if is_dwelling(text) != expected] == []


@pytest.mark.parametrize("category", ["", " ", ">", "=", ";;", "*", "()"])
def test_a_category_without_words_is_not_a_dwelling(category):
    assert not is_dwelling(category)


def test_one_dwelling_in_a_list_is_enough():
    chance = random.Random(0)
    homes, others = (
        [one for pair in EXAMPLES.values() for one in pair[side].split(", ")] for side in (0, 1)
    )
    for home in homes:
        listed, separator = chance.sample(others, 2), chance.choice([";", ", ", "|", " / "])
        assert not is_dwelling(separator.join(listed))
        listed.insert(chance.randrange(3), home)
        assert is_dwelling(separator.join(listed))


def test_no_word_for_a_dwelling_is_empty_or_cancelled_by_another_language():
    source = files("wherenext.domain").joinpath("dwellings.toml").read_text(encoding="utf-8")
    terms = [
        term.replace("*", "").strip()
        for language in tomllib.loads(source).values()
        for kind in ("always", "usually", "alone")
        for term in language[kind].split(",")
    ]
    assert [term for term in terms if not is_dwelling(term)] == []
