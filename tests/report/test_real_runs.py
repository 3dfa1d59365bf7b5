import json
import shutil

from regbench.cli.main import main
from tests.training.tiny import run_command


def test_teachers_are_told_apart_by_their_content_and_not_their_place(tmp_path, tiny_images, tiny_teacher, capsys):
    def student(name, teacher, seed):
        keys = [f"reg.distill.teacher={teacher}", f"seed={seed}"]
        run_command(tmp_path / "runs" / name, *tiny_images, "model=linear", "+reg=distill", *keys)

    student("first", shutil.copytree(tiny_teacher, tmp_path / "teacher"), 0)
    student("moved", tiny_teacher, 1)
    shutil.rmtree(tmp_path / "teacher")
    run_command(tmp_path / "teacher", *tiny_images, "model=linear")
    student("retrained", tmp_path / "teacher", 1)
    capsys.readouterr()
    assert main(["report", str(tmp_path / "runs"), "--format", "json"]) == 0
    groups = json.loads(capsys.readouterr().out)["groups"]
    assert sorted(group["n"] for group in groups) == [1, 2]
    assert groups[0]["label"] != groups[1]["label"]
