from ci_bot.core.tools.programs import KUSTOMIZE
from tests.support.full_disk import with_a_full_disk
from tests.support.repos import config_map, kustomization


def test_a_full_disk_does_not_pass_for_a_failed_build(tmp_path):
    (tmp_path / "stage").mkdir()
    (tmp_path / "stage/kustomization.yaml").write_text(kustomization("a.yaml"))
    (tmp_path / "stage/a.yaml").write_text(config_map("whole"))
    script = f"""
import sys, tempfile
from pathlib import Path
from ci_bot.core.tools.runner import run_confined
tempfile.tempdir = sys.argv[1]
program, stage = Path({str(KUSTOMIZE.path())!r}), Path(sys.argv[1]).parent / "stage"
print(run_confined(program, ["build", "."], stage))
"""
    printed = with_a_full_disk(tmp_path / "disk", script)

    assert "ok=True" in printed
    assert "name: whole" in printed
