import pytest
from pyarrow import compute

from tests.support.builders import NOW, check_in, consumed, place, query
from wherenext.datasets.dataset import events_by_user
from wherenext.domain.events import Event
from wherenext.domain.kinds import CHECK_INS, PLACES, QUERIES, Topic
from wherenext.domain.window import user_hash
from wherenext.errors import UnreadableFormat
from wherenext.storage.archive import ARCHIVE_FORMAT, Archive
from wherenext.storage.archive_files import Part
from wherenext.storage.archive_tables import as_table
from wherenext.storage.files import Folder
from wherenext.storage.log.sqlite import SqliteLog
from wherenext.storage.records import pack, unpack
from wherenext.trainer.archiver.copy import archive_log
from wherenext.trainer.cutoffs import ErasureCutoffs
from wherenext.trainer.training_set import read_training_set
from wherenext.v1.resources_pb2 import Place


async def test_the_archive_resumes_and_gives_back_what_was_logged(url, tmp_path):
    log, archive = SqliteLog(tmp_path / "log"), Archive(url)
    visits = [check_in(f"u{n % 3}", f"p{n}", -n, event_id=str(n) * (n % 2)) for n in range(20)]
    updates = [place("p1", private=False), Place(place_id="p1", hidden=True)]
    await log.append(pack(CHECK_INS, None, visits[:10], NOW) + pack(PLACES, None, updates, NOW))
    assert [await archive_log(log, archive) for _ in range(2)] == [12, 0]
    await log.append(
        pack(CHECK_INS, None, visits[5:], NOW) + pack(QUERIES, None, [query("u0", "パン")], NOW)
    )
    assert await archive_log(log, Archive(url)) == 16
    await log.aclose()

    def expected(some):
        return events_by_user((user_hash(v.user_id).hex(), Event.of_check_in(v, NOW)) for v in some)

    dataset = read_training_set(archive, ErasureCutoffs(archive.removals(), 0), max_events=100)
    assert dataset.check_ins == expected(visits)
    assert [[e.as_query("u0") for e in events] for events in dataset.queries.values()] == [
        [query("u0", "パン")]
    ]
    assert dataset.catalogue().places[1] == place("p1", private=False, hidden=True)
    assert read_training_set(
        archive, ErasureCutoffs(archive.removals(), 0), max_events=4
    ).check_ins == expected(visits[:4])


def test_an_archive_from_a_later_release_is_refused(url):
    Folder(url).write("FORMAT", b"99")
    with pytest.raises(UnreadableFormat, match="upgrade"):
        Archive(url)


def test_an_older_file_is_migrated_until_it_is_written_again(tmp_path, monkeypatch):
    def shout(stored):
        topic, table = stored
        louder = compute.binary_join_element_wise(table["subject"], "!", "")
        return topic, table.set_column(table.column_names.index("subject"), "subject", louder)

    archive, part = Archive(tmp_path), Part(Topic.EVENTS, 0, 0, NOW)
    batch = unpack(consumed(pack(QUERIES, None, [query("ada", "tea")], NOW)))
    archive.write(part, as_table(Topic.EVENTS, batch))
    monkeypatch.setattr(ARCHIVE_FORMAT, "migrations", [*ARCHIVE_FORMAT.migrations, shout])
    for _ in range(2):
        assert archive.read(part, ["subject"]).to_pylist() == [{"subject": "tea!"}]
        archive.write(part, archive.read(part))
