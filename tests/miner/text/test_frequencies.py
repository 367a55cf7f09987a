import os
import subprocess
import sys

import pytest
import wordfreq

from tracegold_miner.text.words import frequency

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cache is moved by XDG_CACHE_HOME")


def frequency_in_a_new_process(cache):
    script = "from tracegold_miner.text.words import frequency; print(frequency('bonjour', 'fr'))"
    env = {**os.environ, "XDG_CACHE_HOME": str(cache), "PYTHONPATH": os.pathsep.join(sys.path)}
    return float(subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, check=True).stdout)


@pytest.mark.parametrize(("word", "language"), [("the", "en"), ("harbour", "en"), ("merci", "fr"), ("qzxjv", "en")])
def test_a_frequency_is_the_one_in_the_list(word, language):
    assert frequency(word, language) == pytest.approx(wordfreq.zipf_frequency(word, language), abs=0.011)


def test_a_table_is_saved_once_and_built_again_if_it_is_damaged(tmp_path):
    expected = frequency("bonjour", "fr")
    assert frequency_in_a_new_process(tmp_path) == expected
    (table,) = tmp_path.rglob("small-fr")
    whole, written = table.read_bytes(), table.stat().st_mtime_ns
    assert frequency_in_a_new_process(tmp_path) == expected
    assert table.stat().st_mtime_ns == written
    table.write_bytes(whole[:1001])
    assert frequency_in_a_new_process(tmp_path) == expected
    assert table.read_bytes() == whole


def test_a_cache_that_cannot_be_written_changes_nothing(tmp_path):
    (tmp_path / "file").touch()
    assert frequency_in_a_new_process(tmp_path / "file") == frequency("bonjour", "fr")
