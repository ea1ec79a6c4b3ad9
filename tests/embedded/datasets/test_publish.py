import os

from tests.support.builders import at, place
from wherenext.datasets.dataset import Dataset
from wherenext.datasets.folder import read_folder
from wherenext.datasets.publish import load
from wherenext.transport.grpc_client import remote_handler
from wherenext.v1.resources_pb2 import Place


async def test_loading_twice_changes_nothing_and_says_what_is_withheld(served, city):
    async def snapshot():
        return [
            await served.call("GetUser", user_id="user-1"),
            await served.recommend("stranger", limit=100),
        ]

    before = await snapshot()
    counts = await load(city, remote_handler(served.channel, "Publish"))
    await served.settle()
    assert await snapshot() == before
    withheld = [each for each in city.places if each.private or each.merged_into]
    assert counts["places_withheld"] == len(withheld) == 122


async def test_a_folders_interactions_reach_the_windows_with_their_ids(empty, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    (folder / "Interactions.csv").write_text(
        "user,place,action,time,list_id\nada,p,Favorited,2024-03-04T08:15Z,L\n"
    )
    counts = await load(read_folder(folder), remote_handler(empty.channel, "Publish"))
    await empty.settle()
    [saved] = (await empty.call("GetUser", user_id="ada")).interactions
    assert (counts["interactions"], saved.kind, saved.place_id, saved.list_id) == (
        1,
        "save",
        "p",
        "L",
    )


PLACES = "place_id,name,latitude,longitude,private\np,Bar,40.5,-3.25,false\n"


async def test_loading_a_folder_again_does_not_undo_a_later_update(empty, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    (folder / "places.csv").write_text(PLACES)
    os.utime(folder / "places.csv", (1e9, 1e9))
    for expected, update in ((1, []), (0, [Place(place_id="p", private=True)])):
        await empty.publish(places=update)
        await load(read_folder(folder), remote_handler(empty.channel, "Publish"))
        await empty.settle()
        assert len((await empty.recommend("stranger")).places) == expected


async def test_large_places_load_and_what_is_withheld_or_unread_is_said(empty, capsys):
    names = ["名" * 200] * 20
    places = [place(f"p{n}", other_names=names, update_time=at(0)) for n in range(400)]
    places[0].opening_hours, places[1].private = "9-ish", True
    await load(Dataset("big", places=places), remote_handler(empty.channel, "Publish"))
    await empty.settle()
    assert (await empty.call("GetPlace", place_id="p399")).place.other_names == names
    said = " ".join(capsys.readouterr().err.split())
    assert "hours cannot be read, and so count as unknown: 1" in said
    assert "1 private; 399 with no `private` flag and under 20 visitors" in said
