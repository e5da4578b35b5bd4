from pathlib import Path

ROOT = Path(__file__).parents[1]
LINKED_DIRECTORIES = ("features", "cascade", "tracking")  # top-level directories that install inside the package


def get_installed_path(relative):
    """Where a file of the checkout lies in an installation."""
    return Path("sitecascade", relative) if relative.parts[0] in LINKED_DIRECTORIES else relative


def modules():
    """The source file of each module, by its full name."""
    paths = {}
    for directory in ("sitecascade", *LINKED_DIRECTORIES):
        for path in sorted((ROOT / directory).rglob("*.py")):
            name = ".".join(get_installed_path(path.relative_to(ROOT)).with_suffix("").parts)
            paths[name.removesuffix(".__init__")] = path
    return paths
