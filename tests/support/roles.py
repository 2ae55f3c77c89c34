def role(world, folder, name, block="", body="Be brief."):
    return world.write(f"{folder}/{name}.md", f"---\n{block}\n---\n{body}\n")
