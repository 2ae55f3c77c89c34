from support.world import until


def asks(world, handle, command):
    def request():
        pending = world.status(handle)["request"]
        return pending and command in pending["input"].values() and pending["id"]

    return until(request, command)
