import pytest

from agentguard.guards.paths import windows


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        (["CON", "a\\nul.txt", "Aux .log", "com1", "LPT\u00b9", "conout$"], "names a device"),
        (["a.txt:hidden", "C:\\a\\.env::$DATA"], "stream"),
        (["a.", "a \\b", "..."], "dot or a space"),
        (["\\\\.\\PhysicalDrive0", "\\\\?\\C:\\a", "//./pipe/x", "\\??\\C:\\a"], "namespace"),
        (["C:a", "c:"], "current folder"),
    ],
)
def test_faults(paths, cause):
    for path in paths:
        assert cause in windows.fault(path)


@pytest.mark.parametrize("path", ["C:\\a\\b.txt", "..\\a", ".", "console", "com10", "\\\\s\\a"])
def test_ordinary_paths(path):
    assert windows.fault(path) is None


def test_absolute_forms():
    assert all(map(windows.is_absolute, ["C:\\a", "c:/a", "D:", "\\a", "\\\\server\\share"]))
    assert not any(map(windows.is_absolute, ["a\\b", "a:b", "1:/a", ""]))
    assert windows.is_share("\\/server/a") and not windows.is_share("\\a")


def test_the_name_that_windows_opens():
    assert windows.plain("C:\\a. \\..\\.env.::$DATA") == "/a/../.env"
