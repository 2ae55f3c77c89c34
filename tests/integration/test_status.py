import json


def test_a_damaged_or_newer_run_is_named_and_hides_no_other(world, inproc):
    good, damaged, newer = (inproc.stored(task) for task in ("good", "damaged", "newer"))
    inproc.run("stop", good, damaged, newer)
    (world.folder(good) / "state.json").write_text("{")
    with (world.folder(damaged) / "journal.jsonl").open("a") as journal:
        journal.write("not json\n")
    settings = world.folder(newer) / "run.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"format": 99}))

    result = inproc.run("list", "--json")
    assert [run["handle"] for run in json.loads(result.stdout)] == [good]
    assert f"{damaged} is damaged" in result.stderr
    assert f"{newer} is stored in format version 99" in result.stderr
    assert inproc.out("wait", good) == "re: good"
    inproc.run("rm", damaged, status=1)
    inproc.run("rm", damaged, "--force")
    assert damaged not in inproc.run("list").stderr
