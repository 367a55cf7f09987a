import resource
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.workspace import routing_case
from tracegold.errors import InputError
from tracegold.util import files

FULL_DISK = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))}


def test_writers_at_once_take_turns(tmp_path):
    def add(number):
        is_first = files.create(tmp_path / "key", str(number))
        with files.replacing(tmp_path / "lines") as file:
            file.write(((tmp_path / "lines").read_bytes() if (tmp_path / "lines").exists() else b"") + b"%d\n" % number)
        return is_first

    with ThreadPoolExecutor(8) as threads:
        firsts = list(threads.map(add, range(40)))
    assert [number for number, is_first in enumerate(firsts) if is_first] == [int((tmp_path / "key").read_text())]
    assert sorted(map(int, (tmp_path / "lines").read_text().split())) == list(range(40))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["key", "lines"]


def test_two_outputs_cannot_share_a_file(tmp_path):
    with pytest.raises(InputError, match="two outputs"), files.replacing(tmp_path / "out"):
        files.write(tmp_path / "out", "other")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("command", "name", "start"),
    [
        (["drafts", "keygen"], "key.txt", "# public key"),
        (["init"], "drafts/.gitignore", "*\n"),
        (["mine"], "drafts/.gitignore", "*\n"),
        (["run"], ".tracegold/.gitignore", "*\n"),
    ],
)
def test_a_full_disk_leaves_no_empty_file_and_one_from_before_is_filled(ws, command, name, start):
    ws.routed([("is it raining", "transport_trains")], cases=[routing_case("a", "taxi please", ["transport"])])
    ws.env["TRACEGOLD_IDENTITY"] = str(ws.root / "key.txt")
    ws.start(*command, **FULL_DISK).communicate()
    assert not (ws.root / name).exists()
    ws.write(name, "")
    ws.run(*command)
    assert ws.read(name).startswith(start)
    assert name != "key.txt" or (ws.root / name).stat().st_mode & 0o777 == 0o600
