import json


def plan(world, **keys):
    lines = (f"{key} = {json.dumps(value)}" for key, value in ({"name": "t", "prompt": "job {item}."} | keys).items())
    return world.write(world.root / "plan.toml", "\n".join(["[[task]]", *lines, ""]))
