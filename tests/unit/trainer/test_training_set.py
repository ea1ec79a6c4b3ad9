import pytest

from tests.support.builders import check_in
from tests.unit.trainer.test_merge import add
from wherenext.domain.kinds import CHECK_INS
from wherenext.domain.window import user_hash
from wherenext.storage.archive import Archive
from wherenext.trainer.cutoffs import ErasureCutoffs
from wherenext.trainer.training_set import MIN_CAP, read_training_set


@pytest.mark.parametrize("budget", [2000 + MIN_CAP, 10**6])
def test_one_users_flood_takes_a_small_share_and_pushes_no_one_out(tmp_path, budget):
    archive = Archive(tmp_path)
    add(archive, CHECK_INS, [check_in(f"u{n % 50}", "p", -n) for n in range(2000)])
    add(archive, CHECK_INS, [check_in("flood", "p", n) for n in range(1, 9000)])
    check_ins = read_training_set(archive, ErasureCutoffs(archive.removals(), 0), budget).check_ins
    flood = check_ins.pop(user_hash("flood").hex())
    assert flood[-1].as_check_in("flood") == check_in("flood", "p", 8999)
    assert (len(flood), sum(map(len, check_ins.values()))) == (MIN_CAP, 2000)
