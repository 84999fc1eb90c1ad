import shutil
import tracemalloc
from pathlib import Path

import pytest

from agentguard.audit.chain import Chain, link_of
from agentguard.audit.verify import verify
from tests.audit.logs import log_files, write


def fault(log, **options):
    report = verify(str(log), **options)
    return report.fault, report.record


def reseal(line, key=None):
    link = link_of(line)
    return Chain(key).seal(line[: line.rindex(b',"chain"')] + b"}", link.seq, link.prev)[0]


def edit(line):
    return line.replace(b"allowed", b"blocked")


CHANGES = {
    "edit the first": (lambda r: [edit(r[0]), *r[1:]], "edited", 1),
    "edit two": (lambda r: [*r[:2], edit(r[2]), r[3], edit(r[4]), r[5]], "edited", 3),
    "edit the last": (lambda r: [*r[:5], edit(r[5])], "edited", 6),
    "cut a line short": (lambda r: [*r[:2], r[2][:40] + b"\n", *r[3:]], "edited", 3),
    "remove the first": (lambda r: r[2:], "removed", 1),
    "remove one": (lambda r: r[:3] + r[4:], "removed", 4),
    "swap two": (lambda r: [r[0], r[2], r[1], *r[3:]], "reordered", 2),
    "move the first to the end": (lambda r: [*r[1:], r[0]], "reordered", 1),
    "repeat one": (lambda r: [*r[:4], r[1], *r[4:]], "reordered", 2),
    "insert a line": (lambda r: [*r[:2], b'{"kind":"decision"}\n', *r[2:]], "inserted", 3),
}


@pytest.mark.parametrize("key", [None, "key"])
@pytest.mark.parametrize("name", CHANGES)
def test_the_first_changed_record_is_named(log, name, key):
    change, kind, number = CHANGES[name]
    write(log, range(6), key=key)
    log.write_bytes(b"".join(change(log.read_bytes().splitlines(keepends=True))))
    assert fault(log, key=key) == (kind, number)


def test_every_changed_byte_is_found(log):
    write(log, range(3), key="key")
    whole = log.read_bytes()
    start = whole.index(b"\n") + 1
    for at in range(start, whole.index(b"\n", start) + 1):
        log.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        assert fault(log, key="key")[1] == 2


def test_an_edit_with_its_own_hash_recomputed_is_found_by_the_next_record(log):
    write(log, range(3))
    first, second, third = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(first + reseal(edit(second)) + third)
    assert fault(log) == ("edited", 2)


@pytest.mark.parametrize("forger", [None, "guess"])
def test_a_keyed_log_cannot_be_chained_anew_without_its_key(log, forger):
    write(log, range(3), key="key")
    *kept, last = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join(kept) + reseal(edit(last), forger))
    assert fault(log, key="key") == ("rechained", 3)
    log.unlink()
    write(log, range(3), key=forger)
    assert fault(log, key="key") == ("rechained", 1)


def test_a_log_that_cannot_be_judged_is_not_called_valid_or_broken(log):
    write(log, [0], key="key")
    with pytest.raises(OSError, match="with a key, and none was given"):
        verify(str(log))
    log.write_bytes(log.read_bytes().replace(b'"chain":"1:', b'"chain":"2:'))
    with pytest.raises(OSError, match="format version 2"):
        verify(str(log), key="key")


def test_an_earlier_head_shows_truncation_and_allows_growth(log):
    write(log, range(3))
    short = log.read_bytes()
    write(log, [3])
    head = verify(str(log)).head
    write(log, [4])
    assert fault(log, expect=head) == (None, None)
    log.write_bytes(short)
    assert fault(log) == (None, None)
    assert fault(log, expect=head) == ("truncated", 4)


@pytest.mark.parametrize("keep", [None, 3])
@pytest.mark.parametrize("which", [0, 1, -2])
def test_a_removed_file_is_told_from_one_that_rotation_pruned(log, keep, which):
    write(log, range(60), max_bytes=2000, keep=keep)
    assert fault(log) == (None, None)
    victim = log_files(log)[which]
    first = link_of(victim.read_bytes().splitlines()[0]).seq
    victim.unlink()
    assert fault(log) == ("removed", first)


def test_a_forged_note_of_pruning_excuses_nothing(log):
    write(log, range(3), key="key")
    _, second, third = log.read_bytes().splitlines(keepends=True)
    note = b'{"kind":"log","outcome":"pruned","through":1}'
    log.write_bytes(second + third + Chain().seal(note, 4, link_of(third).hash)[0])
    assert fault(log, key="key") == ("removed", 1)


def test_archived_files_are_checked_from_a_stated_start(log):
    write(log, range(30), max_bytes=2000)
    oldest, following, *_ = log_files(log)
    start = int(oldest.suffix[1:]) + 1
    assert fault(following, start=start) == (None, None)
    oldest.unlink()
    assert fault(log, start=start) == (None, None)
    assert fault(log, start=start - 1) == ("removed", start - 1)


def test_a_copy_saved_on_windows_is_the_same_log(log):
    write(log, range(3))
    report = verify(str(log))
    log.write_bytes(b"\xef\xbb\xbf" + log.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert verify(str(log)) == report
    write(log, [3])
    assert (fault(log), verify(str(log)).last) == ((None, None), 4)


def test_memory_does_not_grow_with_the_log(log):
    write(log, range(10_000))
    tracemalloc.start()
    try:
        assert verify(str(log)).records == 10_000
        assert tracemalloc.get_traced_memory()[1] < 100_000 < log.stat().st_size / 30
    finally:
        tracemalloc.stop()


def test_a_log_of_version_1_is_still_read_and_continued(tmp_path):
    log = shutil.copytree(Path(__file__).parent / "data", tmp_path / "data") / "version-1.jsonl"
    head = "6e8009890d18c0500c53de3243bc7ba93cd97337e51e1a54f7d33c5672f6a40f"
    report = verify(str(log), key="sample", expect=head)
    assert (report.fault, report.first, report.last, report.mended) == (None, 3, 9, 1)
    write(log, [0], key="sample")
    assert fault(log, key="sample", expect=head) == (None, None)
