import json


class Commands:
    """Ways to read a command's result. A subclass says how to `run` one."""

    def out(self, *arguments, **options):
        return self.run(*arguments, **options).stdout.removesuffix("\n")

    def json(self, *arguments, **options):
        return json.loads(self.out(*arguments, "--json", **options))
