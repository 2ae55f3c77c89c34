"""Worktrees of projects with a Python environment, and of repositories that are set up in other ways."""

import pytest
from support.checkouts import activate, edited

IDENTITY = {f"GIT_{who}_{what}": "user" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


@pytest.mark.parametrize("folder", [".venv", "venv", "linked"])
def test_a_virtual_environment_that_comes_with_the_project_is_never_active(shop, folder):
    shop.write(f"{folder}/bin/grep", "#!/bin/sh\nexit 0").chmod(0o755)
    shop.write(f"{folder}/pyvenv.cfg", "")
    shop.sh(f"[ {folder} != linked ] || ln -s linked .venv; git add -A; git commit -qm Environment")
    child = shop.child("touch new; grep absent new || echo the real one", setup="! grep absent shared")
    assert child.output == "the real one"
    assert "check `grep absent new` failed" in child.land(check="grep absent new")
    child = shop.child("git checkout -q main", base="main~")
    child.turn("grep absent shared || echo the real one")
    assert child.output == "the real one"


@pytest.mark.parametrize("kind", ["linked", "submodule", "crypt", "sparse"])
def test_other_setups_of_git(world, inproc, kind):
    world.repository({"in/a": "old\n", "out/b": "old\n", "out/c": "old\n"})
    world.env |= IDENTITY
    if kind == "linked":
        world.git("worktree", "add", "-q", "-b", "side", checkout := world.root / "linked")
    elif kind == "submodule":
        world.git("init", "-q", outer := world.root / "outer")
        world.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", world.project, "inner", cwd=outer)
        checkout = outer / "inner"
    elif kind == "crypt":  # Like git-crypt, this filter finds its key through the working tree's own git folder.
        world.write(".git/git-crypt/keys/default", "key")
        for direction in ("clean", "smudge"):
            script = 'test -e "$(git rev-parse --git-dir)/git-crypt/keys/default" && tr a-z n-za-m'
            world.git("config", f"filter.git-crypt.{direction}", script)
        world.git("config", "filter.git-crypt.required", "true")
        world.write(".gitattributes", "in/a filter=git-crypt")
        world.git("add", ".gitattributes")
        world.git("add", "--renormalize", ".")
        world.git("commit", "-qm", "Encrypt")
        checkout = world.project
    else:
        world.git("sparse-checkout", "set", "--sparse-index", "in")
        checkout = world.project
    handle = edited(inproc, "echo new >> in/a; git rm -q --sparse out/b", "--cwd", str(checkout))
    inproc.run("land", handle, "--branch", "pr", "--check", "grep -q new in/a")
    assert world.git("diff", "--name-only", "HEAD", "pr", cwd=checkout).split() == ["in/a", "out/b"]
    if kind == "sparse":
        assert "outside your sparse checkout" in inproc.run("apply", handle, status=1).stderr
    inproc.run("apply", handle, *["--exclude=out"] * (kind == "sparse"))
    assert ((checkout / "in/a").read_text(), (checkout / "out/b").exists()) == ("old\nnew\n", False)
    assert inproc.json("rm", handle)["kept_worktree"] is None


@pytest.mark.parametrize("damage", ["rm src/app.py", "git mv src lib", "echo '1/0' > flat.py"])
def test_an_editable_install_never_falls_back_on_the_checkouts_code(world, inproc, damage):
    world.repository({"src/app.py": "", "src/other.py": "", "flat.py": "", ".gitignore": ".venv\n__pycache__\n"})
    activate(world)
    imports = "(cd / && python -c 'import app, flat; users_own' 2>/dev/null); echo $?"
    handle = inproc.unstarted("task", "--worktree")
    assert inproc.play(handle, f"{imports}; {damage}; {imports}") == "0\n1\n"


def test_a_python_that_is_named_by_its_path_imports_the_worktrees_code_too(world, inproc):
    world.repository({"src/app.py": "", "flat.py": "", ".gitignore": ".venv\n__pycache__\n"})
    activate(world)
    command = f"echo 'print(7)' > src/app.py; {world.project}/.venv/bin/python -c 'import app'"
    assert inproc.play(inproc.unstarted("task", "--worktree"), command) == "7\n"
