import json
from datetime import date

import pyarrow as pa
import pytest
import shapely

from tests.unit.datasets.files import as_parquet, collection, feature
from wherenext.domain.visibility import is_lived_in, min_visitors

BAKERY = {"name": "Harbour Bakery", "shop": "bakery"}
SQUARE = [
    {"lat": 59.9 + y, "lon": 10.7 + x} for y, x in ((0, 0), (0.02, 0), (0.02, 0.08), (0, 0.08))
]
BOUNDS = {"minlat": 59.9, "maxlat": 59.92, "minlon": 10.7, "maxlon": 10.78}
OVERTURE = {"id": "a", "names": {"primary": "Mill"}, "categories": {"primary": "pizza_restaurant"}}


def is_public(place):
    return min_visitors(place) == 0


def osm(convert, *tags, options=()):
    features = (feature(each, id=f"node/{n}") for n, each in enumerate(tags))
    return convert(*options, a_geojson=collection(*features)).dataset.places


def overpass(*elements):
    return {"version": 0.6, "osm3s": {"copyright": "ODbL"}, "elements": elements}


@pytest.mark.parametrize(
    "files",
    [
        {"a_geojson": feature(BAKERY | {"user": "ann", "uid": 7, "timestamp": 1}, id="way/5")},
        {"a_geojsonl": feature(BAKERY | {"@type": "way", "@id": 5})},
        {"a_json": overpass({"type": "way", "id": 5, "bounds": BOUNDS, "tags": BAKERY})},
        {
            "a_json": overpass(
                {"type": "way", "id": 5, "geometry": SQUARE + SQUARE[:1], "tags": BAKERY}
            )
        },
        {
            "a_jsonl": {
                "type": "way",
                "id": 5,
                "center": {"lat": 59.91, "lon": 10.74},
                "tags": BAKERY,
            }
        },
        {
            "a_csv": "@type\t@id\t@lat\t@lon\tname\tamenity\tshop\n"
            "way\t5\t59.91\t10.74\tHarbour Bakery\t\tbakery"
        },
        {
            "a_csv": "WKT,OSM_WAY_ID,Name,other_tags\n"
            'POINT (10.74 59.91),5,Harbour Bakery,"""shop""=>""bakery"""'
        },
    ],
)
def test_exports_of_one_openstreetmap_object_agree(convert, files):
    [place] = convert(**files).dataset.places
    assert (place.place_id, place.name, place.category) == ("way/5", "Harbour Bakery", "bakery")
    assert (place.location.latitude, place.location.longitude) == (59.91, 10.74)
    assert is_public(place) and not place.attributes


def test_an_outlines_nodes_are_left_out_and_a_way_needs_its_centre(convert):
    corner, way = {"type": "node", "id": 1, "lat": 1, "lon": 2}, {"type": "way", "id": 2}
    elements = corner, corner | {"id": 2, "tags": BAKERY}, way | {"nodes": [1], "tags": BAKERY}
    done = convert(a_json=overpass(*elements) | {"remark": "timed out"}, fails=True)
    assert "timed out" in done.printed
    assert list(done.places) == ["node/2"] and "no tags, left out: 1" in done.printed
    assert "out center" in done.rejected[0]["reason"]


def test_openstreetmaps_tags_feed_every_field(convert):
    tags = {"amenity": "fast_food", "cuisine": "pizza", "name": "Pizzahaus", "brand": "Haus"}
    tags |= {"name:ja": "ピザ", "alt_name": "PH;Das Haus", "name:etymology": "x", "fixme": "moved?"}
    tags |= {"addr:street": "Hauptstraße", "addr:housenumber": "5", "addr:city": "Bonn"}
    tags |= {"opening_hours": "24/7", "contact:phone": "+49 1", "wheelchair": "yes"}
    known = {"tourism": "museum", "name": "Mill", "wikidata": "Q1", "wikipedia": "en:Mill"}
    place, museum, bare, bench = osm(convert, tags, known, BAKERY, {"amenity": "bench"})
    assert (place.category, place.categories) == ("fast food", ["pizza restaurant"])
    assert (place.other_names, place.brand) == (["PH", "Das Haus", "ピザ"], "Haus")
    assert (place.address, place.opening_hours) == ("Hauptstraße 5, Bonn", "24/7")
    assert place.attributes == {"cuisine": "pizza", "phone": "+49 1", "wheelchair": "yes"}
    assert museum.prominence > place.prominence > bare.prominence > bench.prominence


def test_what_openstreetmap_says_is_gone_is_hidden(convert):
    gone = {"disused:amenity": "cafe"}, {"shop": "vacant"}, BAKERY | {"disused": "yes"}
    places = osm(convert, *gone, BAKERY | {"was:amenity": "cafe"})
    assert [place.hidden for place in places] == [True, True, True, False]
    assert places[0].category == "cafe" and places[-1].HasField("hidden")


@pytest.mark.parametrize("options", [[], ["--public"]])
def test_openstreetmaps_homes_and_shelters_are_known_as_such(convert, options):
    homes = [{"building": each} for each in ("house", "detached", "farm", "apartments", "terrace")]
    homes += [
        {"building": "house", "office": "lawyer"},
        {"building": "house", "historic": "yes"},
        {"building": "yes", "building:use": "residential"},
        {"amenity": "social_facility", "social_facility": "shelter"},
        {"amenity": "social_facility", "social_facility": "food_bank", "building": "dormitory"},
        {"office": "ngo", "social_facility:for": "abused"},
        {"amenity": "nursing_home"},
        {"amenity": "parking", "building": "apartments"},
        {"amenity": "shelter", "shelter_type": "homeless"},
        {"landuse": "residential"},
        {"place": "farm"},
        {"tourism": "apartment"},
    ]
    for place in osm(convert, *(tags | {"name": "X"} for tags in homes), options=options):
        assert is_lived_in(place) and not is_public(place), place


def test_openstreetmaps_places_are_public_only_where_their_use_is_known(convert):
    public = [BAKERY | {"building": "apartments"}, {"shop": "furniture"}]
    public += [{"amenity": "shelter", "shelter_type": "public_transport"}]
    public += [{"amenity": "social_facility", "social_facility": "food_bank"}]
    withheld = [{"building": "yes", "name": "Rosebank"}, {"addr:housenumber": "5"}]
    withheld += [{"leisure": "swimming_pool", "access": "private"}, BAKERY | {"private": "true"}]
    places = osm(convert, *public, *withheld)
    assert list(map(is_public, places)) == [True] * len(public) + [False] * len(withheld)


def test_overtures_parquet_and_geojson_agree(convert):
    rules = [{"variant": "short", "value": "OM"}]
    address = {"freeform": "1 Main St", "locality": "Troy", "region": "US-NY", "postcode": "12180"}
    taxonomy = {
        "primary": "bakery",
        "hierarchy": ["food_and_drink", "bakery"],
        "alternates": ["cafe"],
    }
    row = {"id": "a", "taxonomy": taxonomy, "basic_category": "casual_eatery", "confidence": 0.9}
    row |= {"addresses": [address], "phones": ["+1 5", "+1 6"], "operating_status": "open"}
    row |= {"brand": {"names": {"primary": "Mills"}}, "sources": [{"dataset": "meta"}]}
    names = {
        "primary": "Old Mill",
        "common": {"de": "Alte Mühle", "en": "Old Mill"},
        "rules": rules,
    }
    types = {"primary": pa.string(), "common": pa.map_(pa.string(), pa.string())}
    typed = pa.array([names], pa.struct(types | {"rules": pa.array([rules]).type}))
    columns = {name: [value] for name, value in row.items()}
    parquet = as_parquet(**columns, names=typed, geometry=[shapely.Point(10.74, 59.91).wkb])
    for files in ({"a_parquet": parquet}, {"a_geojson": feature(row | {"names": names})}):
        place = convert(**files).places["a"]
        assert (place.name, place.other_names) == ("Old Mill", ["Alte Mühle", "OM"])
        assert place.category == "bakery"
        assert place.categories == ["food and drink", "cafe", "casual eatery"]
        assert (place.brand, place.address) == ("Mills", "1 Main St, Troy, NY 12180")
        assert (place.attributes, place.prominence) == ({"phone": "+1 5"}, 0.405)
        assert is_public(place) and place.HasField("hidden") and not place.hidden


def test_overtures_closures_and_homes(convert):
    rows = [{"operating_status": f"{how}_closed"} for how in ("permanently", "temporarily")]
    rows += [{"confidence": 0}, {"categories": {"main": "cafe", "alternate": ["homeless_shelter"]}}]
    features = (feature(OVERTURE | row | {"id": str(n)}) for n, row in enumerate(rows))
    *closed, shelter = convert(a_geojson=collection(*features)).dataset.places
    assert all(place.hidden and place.category == "pizza restaurant" for place in closed)
    assert not shelter.HasField("hidden") and not is_public(shelter)


def test_foursquare_os_places(convert):
    bakery, home = ["Dining and Drinking > Bakery", "Retail"], ["Residential Building > Flats"]
    content = as_parquet(
        fsq_place_id=list("abcd"),
        name=["Bakery", "Gone", "Home", "Ann's"],
        latitude=[1.0] * 4,
        longitude=[2.0] * 4,
        address=["1 Main St", None, None, None],
        locality=["Troy"] * 4,
        tel=["555", None, None, None],
        date_created=["2010-01-01"] * 4,
        date_refreshed=["2024-01-01", "2011-01-01", None, None],
        date_closed=[None, date(2021, 5, 1), None, None],
        fsq_category_labels=[bakery, bakery, home, None],
        unresolved_flags=[None, None, None, ["privatevenue"]],
    )
    place, gone, *withheld = convert(a_parquet=content).dataset.places
    assert (place.category, place.categories) == ("Bakery", ["Dining and Drinking", "Retail"])
    assert (place.address, place.attributes) == ("1 Main St, Troy", {"phone": "555"})
    assert place.HasField("hidden") and (place.hidden, gone.hidden) == (False, True)
    assert place.prominence > gone.prominence
    assert is_public(place) and not any(map(is_public, withheld))


def test_yelps_businesses(convert):
    row = {"business_id": "a", "name": "Mill", "latitude": 1, "longitude": 2, "is_open": 1}
    row |= {"address": "1 Main St", "city": "Troy", "state": "NY", "postal_code": "12180"}
    row |= {"stars": 4.5, "review_count": 900, "categories": "Food, Bakeries, Coffee & Tea"}
    hours = {"Monday": "0:0-0:0", "Tuesday": "8:0-18:30", "Wednesday": "8:0-18:30"}
    attributes = {"WiFi": "u'free'", "HasTV": "None", "RestaurantsTakeOut": "True"}
    attributes["BusinessParking"] = "{u'lot': True, u'valet': False, u'street': True}"
    rows = [row | {"hours": hours | {"Saturday": "18:0-0:0"}, "attributes": attributes}]
    rows += [row | {"business_id": "b", "is_open": 0, "review_count": 5, "hours": None}]
    rows += [row | {"business_id": "c", "categories": "Home Services, Apartments"}]
    done = convert(business_json="\n".join(map(json.dumps, rows)))
    place, gone, flats = done.dataset.places
    assert (place.category, place.categories) == ("Bakeries", ["Food", "Coffee & Tea"])
    assert place.address == "1 Main St, Troy, NY 12180" and "cannot be read" not in done.printed
    assert place.opening_hours == "Mo unknown, Tu-We 08:00-18:30, Sa 18:00-00:00"
    amenities = {"wifi": "free", "takeaway": "yes", "parking": "lot;street"}
    assert place.attributes == {"rating": "4.5", "review_count": "900", **amenities}
    assert (place.hidden, gone.hidden, gone.opening_hours) == (False, True, "")
    assert place.prominence > 0.7 > gone.prominence and is_public(place) and not is_public(flats)


@pytest.mark.parametrize(
    "files",
    [
        {"a_csv": "id,name,amenity,lat,lon\n1,Den,cafe,1,2\n"},
        {"a_csv": "id,osm_id,osm_type,name,amenity,lat,lon\n1,55,node,Den,cafe,1,2\n"},
        {"a_csv": "place_id,osm_id,name,amenity,lat,lon\np,55,Den,cafe,1,2\n"},
        {"a_csv": "id,name,category,lat,lon\nnode/55,Den,Club,1,2\n"},
        {"a_csv": "id,type,name,lat,lon\n1,node,Den,1,2\n"},
        {"a_csv": "id,fsq_place_id,fsq_category_labels,name,latitude,longitude\np,f,Bar,Den,1,2\n"},
        {"a_csv": "business_id,name,categories,latitude,longitude\np,Den,Bar,1,2\n"},
        {"a_geojson": feature({"name": "Den", "amenity": "cafe"}, id="a1")},
        {"a_geojson": feature({"name": "Den", "amenity": "cafe", "addr:street": "Main St"})},
        {"a_geojson": feature(OVERTURE | {"names": {"primary": "Den"}, "is_private": None})},
        {"a_geojson": feature({"id": "a", "names": {"primary": "Den"}, "class": "house"})},
    ],
)
def test_a_file_that_only_resembles_a_catalogue_is_not_made_public(convert, files):
    done = convert(**files)
    [place] = done.dataset.places
    assert place.name == "Den" and not place.HasField("private")
    assert ", a published catalogue" not in done.printed


def test_a_users_own_feature_among_openstreetmaps_is_not_made_public(convert):
    features = [feature(BAKERY, id=each) for each in ("node/1", "node/2", "ours", "node/-1")]
    places = convert(a_geojson=collection(*features)).dataset.places
    assert list(map(is_public, places)) == [True, True, False, False]


def test_options_apply_to_a_catalogue_too(convert):
    tags = BAKERY | {"name:en": "Port Bakery", "operator": "Ann", "phone": "555", "secret": "yes"}
    options = "--map=name=name:en", "--map=private=secret", "--keep=operator", "--ignore=phone"
    [place] = osm(convert, tags, options=options)
    assert (place.name, place.private, place.attributes) == (
        "Port Bakery",
        True,
        {"operator": "Ann"},
    )
    done = convert("--keep=*", a_geojson=feature(OVERTURE | {"version": 3, "hidden": True}))
    assert done.places["a"].hidden and done.places["a"].attributes == {"version": "3"}
