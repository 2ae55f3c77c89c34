from support.installation import Installation


def test_a_crash_of_the_validator_is_not_put_to_the_child(world, model):
    (installation := Installation(world)).put_todays()
    reply = model.hold("task", "[1]")
    handle = world.spawn("task", "--schema", world.write("schema.json", {"type": "array"}))
    broken = world.write(installation.package.parent / "regress.py", "raise ImportError('half installed')")
    reply.release()
    assert "own validator failed" in world.run("wait", handle, status=1).stderr
    broken.unlink()
    world.run("resume", handle)
    assert (world.out("wait", handle), len(model.requests)) == ("[1]", 1)
