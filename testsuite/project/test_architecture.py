"""Data moves from left to right, only the command line speaks, and no pass knows an extension."""

import ast
import os
import re
import shutil
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import stapy
from harness.running import ARM64, run_process
from stapy import errors
from stapy.arch.architectures import ARCHITECTURES
from stapy.backends.registry import BACKENDS
from stapy.options.records import RUNTIMES
from stapy.support.paths import RUNTIME, TAPSETS, TEMPLATES

PACKAGE = Path(stapy.__file__).parent
PLAIN = ("StapyError", "AbsentError")
# A stage may import only those before it.
STAGES = [
    "support",
    "arch",
    "elf",
    "options",
    "targets",
    "syntax",
    "build",
    "debuginfo",
    "probes",
    "ir",
    "elaborate",
    "emit",
    "engines",
    "backends",
    "run",
    "report",
    "session",
    "pack",
    "cli",
]


def nodes_of(stage):
    for path in (PACKAGE / stage).rglob("*.py"):
        yield from ((path.name, node) for node in ast.walk(ast.parse(path.read_text())))


@pytest.mark.parametrize("stage", STAGES)
def test_no_stage_imports_a_later_one(stage):
    later = tuple(f"stapy.{name}" for name in STAGES[STAGES.index(stage) + 1 :])
    imports = [
        (name, node.module) for name, node in nodes_of(stage) if isinstance(node, ast.ImportFrom)
    ]
    assert imports
    assert [each for each in imports if each[1].startswith(later)] == []


def imports_at_run_time(node):
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ImportFrom) and child.module.startswith("stapy."):
            for alias in child.names:
                package = PACKAGE.joinpath(*child.module.split(".")[1:])
                paths = (package / f"{alias.name}.py", package.with_suffix(".py"))
                yield next(filter(Path.exists, paths), package / "__init__.py")
        elif not (isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"):
            yield from imports_at_run_time(child)


def subfolder_or_file(path):
    has_subfolders = any(path.parent.glob("*/__init__.py"))
    return path if has_subfolders else path.parent


@pytest.mark.parametrize("node_of", [Path, subfolder_or_file])
def test_imports_make_no_cycle(node_of):
    graph = TopologicalSorter()
    for path in PACKAGE.rglob("*.py"):
        imported = set(map(node_of, imports_at_run_time(ast.parse(path.read_text()))))
        graph.add(node_of(path), *imported - {node_of(path)})
    order = list(graph.static_order())
    parser, main = (node_of(PACKAGE / x) for x in ("options/parser.py", "cli/main.py"))
    assert order.index(parser) < order.index(main)


def test_a_folder_can_be_taken_in_at_a_glance():
    suffixes = (".py", ".c", ".h", ".stp", ".stpm", ".j2")
    paths = [path for root in (PACKAGE, RUNTIME, TAPSETS, TEMPLATES) for path in root.rglob("*")]
    paths += Path(__file__).parents[1].rglob("*.py")
    sizes = Counter(path.parent for path in paths if path.suffix in suffixes)
    assert {folder: size for folder, size in sizes.items() if size > 32} == {}


def test_nothing_but_its_own_tests_imports_the_command_line():
    others = [*PACKAGE.glob("*.py"), *(Path(__file__).parents[1] / "harness").glob("*.py")]
    others += (path for stage in STAGES[:-1] for path in (PACKAGE / stage).rglob("*.py"))
    assert [path for path in others if re.search(r"stapy\.cli|\"cli\.", path.read_text())] == []


@pytest.mark.parametrize("stage", STAGES[:-1])
def test_only_the_command_line_prints_or_exits(stage):
    calls = [
        (name, ast.unparse(node.func))
        for name, node in nodes_of(stage)
        if isinstance(node, ast.Call)
    ]
    assert [each for each in calls if each[1] in ("print", "sys.exit", "sys.stderr.write")] == []


@pytest.mark.parametrize("folders", [("core", "module"), ("core", "runner", "loader"), ("bpf",)])
def test_headers_that_one_script_may_include_define_no_type_twice(folders):
    headers = [header for folder in folders for header in (RUNTIME / folder).rglob("*.h")]
    text = "".join(header.read_text() for header in headers)
    tags = Counter(re.findall(r"(?m)^(?:struct|union|enum) (\w+) \{", text))
    assert tags
    assert [tag for tag in tags if tags[tag] > 1] == []


def test_no_two_bpf_headers_define_one_name():
    """A script includes only those that it needs, so few scripts would show a clash."""
    definition = r"(?m)^(?:SP_MAP\(|(?:sp_\w*inline|static) [^(=;]*?)(\w+)[(,]"
    texts = (header.read_text() for header in (RUNTIME / "bpf").rglob("*.h"))
    names = Counter(name for text in texts for name in set(re.findall(definition, text)))
    assert {"sp_fail", "sp_tasks"} <= names.keys()
    # These have two forms, of which a script gets one.
    assert {name for name in names if names[name] > 1} == {"sp_keep_call", "sp_take_call"}


def test_nothing_branches_on_a_diagnostics_code():
    comparisons = [
        (name, ast.unparse(node))
        for stage in STAGES
        for name, node in nodes_of(stage)
        if isinstance(node, ast.Compare) and ast.unparse(node.left).endswith(".code")
    ]
    assert comparisons == [("debuginfod.py", "error.code == 404")]


def test_a_code_that_has_a_class_is_raised_as_no_plain_error():
    """Its callers would not catch it."""
    raised = {
        (node.func.id, node.args[0].value)
        for stage in STAGES
        for _, node in nodes_of(stage)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.args
        if node.func.id.endswith("Error") and isinstance(node.args[0], ast.Constant)
    }
    with_class = {code for name, code in raised if hasattr(errors, name) and name not in PLAIN}
    assert "missing-kernel-headers" in with_class
    # These are also raised about what is no probe point, and no build.
    shared = {"unknown-module", "no-such-function", "internal"}
    assert {code for name, code in raised if name in PLAIN} & with_class <= shared


def test_only_the_families_and_the_engines_name_a_class_of_site():
    defined = (node for _, node in nodes_of("probes") if isinstance(node, ast.ClassDef))
    classes = {node.name for node in defined if re.fullmatch(r"\w+Site", node.name)}
    assert {"UserSite", "InputSite"} <= classes
    naming = re.compile(rf"\b({'|'.join(classes)})\b")
    others = [PACKAGE / stage for stage in STAGES if stage not in ("probes", "engines")]
    files = [*(path for each in others for path in each.rglob("*.py")), *TEMPLATES.rglob("*.j2")]
    assert [path for path in files if naming.search(path.read_text())] == []


def compares_a_runtime(node):
    if isinstance(node, ast.Match):
        sides = [node.subject, *(case.pattern for case in node.cases)]
    else:
        sides = [node] if isinstance(node, ast.Compare) else []
    text = " ".join(map(ast.unparse, sides))
    return bool(re.search("runtime|backend", text) and re.search("'(kernel|bpf|user)'", text))


def test_only_the_backends_compare_the_names_of_runtimes():
    comparing = {
        f"{stage}/{name}"
        for stage in STAGES
        for name, node in nodes_of(stage)
        if stage != "backends" and compares_a_runtime(node)
    }
    # These check what the user has written.
    assert comparing == {"options/records.py", "options/table.py", "pack/description.py"}


def test_each_runtime_that_the_options_take_has_a_backend():
    assert {*BACKENDS, "auto"} == set(RUNTIMES)


PROCESSORS = {each.name for each in ARCHITECTURES}
# The lists of architectures and of targets, a name in `uname -m`, and a format that only ARM has.
MAY_NAME_A_PROCESSOR = {"architectures", "builtin", "facts", "exidx", "thumb", *PROCESSORS}
MAY_NAME_A_PROCESSOR |= {f"{name}_steps" for name in PROCESSORS}


def names_a_processor(node):
    if isinstance(node, ast.ImportFrom):
        return node.module.rpartition(".")[2] in PROCESSORS
    return isinstance(node, ast.Constant) and node.value in PROCESSORS


@pytest.mark.parametrize("stage", STAGES)
def test_no_pass_asks_for_a_processor_by_name(stage):
    naming = {Path(name).stem for name, node in nodes_of(stage) if names_a_processor(node)}
    assert naming - MAY_NAME_A_PROCESSOR == set()


def test_every_processor_has_its_tapset_macros():
    texts = ((TAPSETS / name / "processor.stpm").read_text() for name in PROCESSORS)
    (macros,) = {tuple(re.findall(r"@define (\S+)", text)) for text in texts}
    assert "__WORD_SIZE" in macros
    others = [path.name for path in TAPSETS.rglob("*.stp*") if "%( arch" in path.read_text()]
    assert others == []


@pytest.mark.full
def test_a_new_family_needs_only_its_own_files_and_its_form(tmp_path):
    """It follows docs/architecture.md, in a copy of stapy."""
    copy, example = tmp_path / "stapy", Path(__file__).parents[1] / "extension"
    shutil.copytree(PACKAGE, copy)
    for directory in (RUNTIME, TAPSETS, TEMPLATES):
        shutil.copytree(directory, copy / directory.name)
    shutil.copy(example / "link_event.py", copy / "probes/other")
    for name in ("link_event.h", "link_event.c"):
        shutil.copy(example / name, copy / "runtime/module")
    registry, neighbour = copy / "probes/registry.py", '    "other.timers": ['
    row = '    "other.link_event": [(("link_event(number)",),)],\n'
    registry.write_text(registry.read_text().replace(neighbour, row + neighbour))

    def stapy_copy(*arguments):
        script = 'probe link_event(7) { println(pp(), " ", execname()) }'  # NETDEV_CHANGEMTU
        main = "import sys; from stapy.cli.main import main; sys.exit(main())"
        command = [sys.executable, "-c", main, "--target", ARM64, "-e", script, *arguments]
        return run_process(command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, timeout=600)

    result = stapy_copy("--vm", "-c", "ip link set lo mtu 1400")
    assert result == (0, b"link_event(7) ip\n", b"")
    assert b"link_event(7) /* event 7 */" in stapy_copy("-p2").stdout
    assert b"[bpf-unsupported]" in stapy_copy("--bpf", "-p3").stderr
