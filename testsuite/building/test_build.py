"""Pass 4, on a runtime of a few lines, so that these tests are about building alone."""

import os
import shutil
import subprocess
from types import SimpleNamespace

import pytest
from elftools.elf.elffile import ELFFile

from stapy.build import tools
from stapy.build.errors import CompileError
from stapy.build.exports import Exports
from stapy.build.features import features_header
from stapy.build.module import build_module
from stapy.build.options import BuildOptions
from stapy.build.programs import build_program, build_runner, build_user_script
from stapy.build.sources import write_files
from stapy.diagnostics import StapyError
from stapy.targets.select import select_target

TARGETS = [
    "debian12-amd64",
    "debian11-armhf",
    "debian13-arm64-16k",
    *(
        pytest.param(name, marks=pytest.mark.full)
        for name in ("debian12-arm64", "debian11-arm64-armhf", "debian11-amd64")
    ),
]
AWKWARD = "a b,c$(d)'e\"f#g%h:i;j"

RUNTIME = {
    "core/api.h": b"""
int sp_script(void), sp_embedded(void), sp_double(int), sp_add(int, int), sp_hidden(void);
int sp_arm_kprobe(void), sp_backend(void), sp_broken(void);
""",
    "core/double.c": b'#include "core/api.h"\nint sp_double(int n)\n{ return sp_add(n, n); }\n',
    "core/add.c": b'#include "core/api.h"\nint sp_add(int a, int b)\n{ return a + b; }\n',
    "core/hidden.c": b"""#include "core/api.h"
#define DEFINE(name) int sp_##name(void) { return 7; }
DEFINE(hidden)
""",
    "module/main.c": b"""#include <linux/module.h>
#include "core/api.h"
#include "features.h"
static int __init enter(void) { return sp_script() + SP_HAVE_PROC_OPS - 1; }
static void __exit leave(void) { }
module_init(enter);
module_exit(leave);
MODULE_LICENSE("GPL");
MODULE_DESCRIPTION("A test");
""",
    "module/compat/compat.h": b"""int register_kprobe(void *probe);
static inline int arm(void) { return register_kprobe(0); }
""",
    "module/probes/kprobes.c": b"""#include "core/api.h"
#include "module/compat/compat.h"
int sp_arm_kprobe(void) { return arm(); }
""",
    "module/broken.c": b"int sp_broken(void) { return not_in_this_kernel; }\n",
    "runner/main.c": b"""#include <stdio.h>
#include "core/api.h"
int main(void) { return printf("%d\\n", sp_backend()) < 0; }
""",
    "runner/module/backend.c": b'#include "core/api.h"\nint sp_backend(void) { return -1; }\n',
    "runner/user/backend.c": b"""#include "core/api.h"
int sp_backend(void) { return sp_script(); }
""",
}


class Reports:
    def __init__(self):
        self.warnings = []
        self.messages = []

    def warn(self, diagnostic):
        self.warnings.append(diagnostic.code)

    def detail(self, message):
        self.messages.append(message)

    def progress(self, activity, done=0, total=0):
        self.messages.append(activity)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Every build here copes with awkward paths, for the runtime and for the cache."""
    directory = tmp_path_factory.mktemp("build") / AWKWARD
    write_files(directory / "runtime", RUNTIME)
    return directory


@pytest.fixture(autouse=True)
def environment(home, monkeypatch):
    monkeypatch.setenv("STAPY_CACHE", str(home / "cache"))
    monkeypatch.setenv("STAPY_WERROR", "1")
    monkeypatch.delenv("STAPY_SANITIZE", raising=False)
    for junk in ("KCFLAGS", "CFLAGS", "LDFLAGS", "MAKEFLAGS"):
        monkeypatch.setenv(junk, "--no-such-option")


@pytest.fixture
def reports():
    return Reports()


@pytest.fixture
def module(home, reports):
    def build(sources, target="debian11-armhf", **options):
        target = named(target) if isinstance(target, str) else target
        options = BuildOptions(**options)
        return build_module(target, sources, options, reports, runtime=home / "runtime")

    return build


@pytest.fixture
def user_script(home, reports):
    def build(sources, target=None, **options):
        options = BuildOptions(**options)
        return build_user_script(named(target), sources, options, reports, runtime=home / "runtime")

    return build


def named(name):
    return select_target(Reports(), name=name)


def altered(name, without=(), **changes):
    """A built-in target whose kernel lacks some options, or has other members."""
    target = named(name)
    kernel = target.kernel
    members = {
        "release": kernel.release,
        "tree": kernel.tree,
        "make_arguments": kernel.make_arguments,
        "config": {key: value for key, value in kernel.config.items() if key not in without},
    }
    return target._replace(kernel=SimpleNamespace(**members | changes))


def script(expression, declarations=""):
    body = f"int sp_script(void) {{ return {expression}; }}"
    return {"script.c": f'#include "core/api.h"\n{declarations}\n{body}\n'}


def embedded(body, headers=""):
    text = f"""{headers}
#include "core/api.h"
int sp_embedded(void) {{
#line 40 "my \\"odd\\" script.stp"
{body}
}}
"""
    return script("sp_embedded()") | {"embedded.c": text}


def refusal(code, build, *arguments, **options):
    with pytest.raises(StapyError) as caught:
        build(*arguments, **options)
    diagnostic = caught.value.diagnostic
    assert diagnostic.code == code, diagnostic.message
    assert diagnostic.hint
    return f"{diagnostic.message}\n{diagnostic.hint}"


def sections(path):
    with path.open("rb") as file:
        return {section.name: section.data() for section in ELFFile(file).iter_sections()}


def symbols(path):
    with path.open("rb") as file:
        return {
            symbol.name for symbol in ELFFile(file).get_section_by_name(".symtab").iter_symbols()
        }


def essence(path):
    """What the kernel acts on in a module, apart from the order of its imports."""
    contents = sections(path)
    versions = contents["__versions"]
    return {
        "versions": {versions[at : at + 64] for at in range(0, len(versions), 64)},
        "information": set(contents[".modinfo"].split(b"\0")) - {b""},
        "this module": contents[".gnu.linkonce.this_module"],
        "code": contents[".text"],
        "unwinding": contents.get(".orc_unwind"),
        "landing pads": contents.get(".ibt_endbr_seal"),
    }


def make(*arguments, directory):
    environment = {"PATH": os.environ["PATH"]}
    subprocess.run(["make", "-s", *arguments], cwd=directory, env=environment, check=True)


def output_of(program):
    return subprocess.run([program], capture_output=True, text=True, check=True).stdout


class TestModules:
    @pytest.mark.parametrize("target", TARGETS)
    def test_a_replay_matches_plain_kbuild(self, target, module, reports, tmp_path):
        declarations = """void msleep(unsigned);
            __attribute__((used, section(".stapy.manifest"))) static const char m[] = "kept";"""
        sources = script("(msleep(1), sp_double(sp_arm_kprobe()))", declarations)
        built = module(sources, target, module_name="script", keep_in=tmp_path)
        assert built.name == "script.ko"
        assert not [message for message in reports.messages if "kbuild" in message]
        assert sections(built)[".stapy.manifest"] == b"kept\0"
        assert not [name for name in sections(built) if name.startswith(".debug")]

        make(directory=tmp_path)
        assert essence(built) == essence(tmp_path / "script.ko")
        assert b"name=script" in essence(built)["information"]

    def test_objtool_runs_after_the_link_with_ibt(self, module, reports, tmp_path):
        arguments = ("CONFIG_X86_KERNEL_IBT=y",)
        sources = script("sp_double(2)")
        built = module(sources, "debian12-amd64", make_arguments=arguments, keep_in=tmp_path)
        assert "running kbuild" not in reports.messages
        make(directory=tmp_path)
        assert essence(built)["landing pads"]
        assert essence(built) == essence(tmp_path / built.name)

    def test_a_header_tree_given_by_its_path(self, module, reports):
        tree = named("debian13-arm64-16k").kernel.tree
        built = module(script("0"), select_target(reports, release=str(tree)))
        assert b"vermagic=6.12" in sections(built)[".modinfo"]

    def test_a_new_script_needs_no_make(self, module, monkeypatch):
        module(script("sp_double(1)"))
        programs = []
        run = tools.run
        monkeypatch.setattr(tools, "run", lambda c, *more: programs.append(c[0]) or run(c, *more))
        first = module(script("sp_double(2)"))
        assert [program.split("-")[3] for program in programs] == ["gcc", "ld", "ld"]
        assert module(script("sp_double(2)")) == first
        assert len(programs) == 3
        assert module(script("sp_double(3)")).name != first.name

    def test_only_the_parts_in_use_are_linked(self, module):
        linked = symbols(module(script("sp_double(1)")))
        assert {"sp_double", "sp_add"} <= linked
        assert not {"sp_arm_kprobe", "sp_hidden"} & linked

    def test_a_definition_made_by_a_macro_is_found(self, module, tmp_path):
        module(script("sp_hidden()"), keep_in=tmp_path)
        assert {path.name for path in tmp_path.glob("runtime/*/*.c")} == {"main.c", "hidden.c"}

    def test_a_change_to_the_runtime_is_noticed(self, home, reports, tmp_path):
        runtime = shutil.copytree(home / "runtime", tmp_path / "runtime")

        def code():
            target, options = named("debian11-armhf"), BuildOptions()
            built = build_module(target, script("sp_double(1)"), options, reports, runtime=runtime)
            return sections(built)[".text"]

        before = code()
        with (runtime / "core/api.h").open("a") as header:
            header.write("#ifndef _LINUX_MODULE_H\n#define return return 1 +\n#endif\n")
        assert code() != before

    def test_a_kernel_without_kprobes(self, module):
        target = altered("debian11-armhf", without=["CONFIG_KPROBES"])
        assert module(script("0"), target).exists()
        said = refusal("undefined-symbol", module, script("sp_arm_kprobe()"), target)
        assert "register_kprobe" in said and "CONFIG_KPROBES" in said

    def test_a_symbol_of_another_module_falls_back_to_kbuild(self, module, reports):
        built = module(embedded("extern char fat_attach[]; return (long)fat_attach;"))
        assert "running kbuild" in reports.messages
        assert b"depends=fat" in essence(built)["information"]

    def test_a_step_that_a_replay_lacks_falls_back_to_kbuild(self, module, reports, tmp_path):
        (tmp_path / "mark").write_text("marked")
        step = (
            "cmd_ld_ko_o=$(LD) -r -o $@ $(filter %.o,$^); $(OBJCOPY) --add-section "
            f".mark={tmp_path}/mark --set-section-flags .mark=alloc,load $@"
        )
        built = module(script("0"), make_arguments=(step,))
        assert any("differs from it in .mark" in message for message in reports.messages)
        assert sections(built)[".mark"] == b"marked"

    def test_link_time_optimisation_falls_back_to_kbuild(self, module, reports):
        built = module(script("sp_double(1)"), make_arguments=("KCFLAGS=-flto -ffat-lto-objects",))
        assert any("link-time" in message for message in reports.messages)
        assert "sp_add" in symbols(built)

    def test_defines_reach_embedded_c_as_text(self, module):
        text = "`false` $(x) #y ' \\\\"
        sources = embedded("return printk(TEXT) + FLAG;", "#include <linux/printk.h>")
        built = module(sources, defines=(f'TEXT="{text}"', "FLAG"))
        assert text[:-1].encode() + b"\0" in built.read_bytes()

    @pytest.mark.parametrize(
        ("name", "expected"),
        [
            ("debian11-armhf", "PROC_OPS UPROBE_FILTER_CONTEXT COPY_NOFAULT"),
            ("debian12-amd64", "PROC_OPS GET_KRETPROBE UPROBE_FILTER_CONTEXT COPY_NOFAULT"),
            ("debian13-arm64-16k", "PROC_OPS GET_KRETPROBE UPROBE_HANDLE COPY_NOFAULT"),
        ],
    )
    def test_features(self, name, expected, module, tmp_path):
        module(script("0"), name, keep_in=tmp_path)
        header = (tmp_path / "features.h").read_text()
        for feature in (
            *("PROC_OPS", "HRTIMER_SETUP", "GET_KRETPROBE", "COPY_NOFAULT"),
            *("UPROBE_HANDLE", "UPROBE_FILTER_CONTEXT", "UPROBE_COOKIE"),
        ):
            assert f"#define SP_HAVE_{feature} {int(feature in expected.split())}\n" in header

    def test_features_of_later_kernels(self, tmp_path):
        files = {
            "Module.symvers": b"",
            "linux/hrtimer.h": b"extern void hrtimer_setup(struct hrtimer *timer);",
            "linux/kprobes.h": b"/* get_kretprobe() is only mentioned. */",
            "linux/uprobes.h": b"int (*handler)(void *self,\n\tvoid *regs, __u64 *data);",
        }
        write_files(tmp_path, files)
        header = features_header([tmp_path], Exports(SimpleNamespace(tree=tmp_path))).decode()
        present = [line.split()[1] for line in header.splitlines() if line.endswith(" 1")]
        assert present == ["SP_HAVE_HRTIMER_SETUP", "SP_HAVE_UPROBE_COOKIE"]


class TestModuleErrors:
    def test_embedded_c_is_blamed_at_its_line(self, module, tmp_path):
        with pytest.raises(CompileError) as caught:
            module(embedded("int fine = 0;\n  return nonesuch + fine;"), keep_in=tmp_path)
        error = caught.value
        assert (error.file, error.line, error.column) == ('my "odd" script.stp', 41, 10)
        assert error.diagnostic.code == "embedded-c" and "nonesuch" in str(error)
        assert (tmp_path / "embedded.c").exists()

    def test_an_error_in_a_kernel_macro_is_blamed_on_its_use(self, module):
        with pytest.raises(CompileError) as caught:
            module(embedded("\nBUILD_BUG_ON(1); return 0;", "#include <linux/build_bug.h>"))
        assert (caught.value.file, caught.value.line) == ('my "odd" script.stp', 41)

    def test_a_warning_in_embedded_c_is_allowed(self, module):
        assert module(embedded("int unused; return 0;")).exists()

    def test_a_warning_in_generated_c_is_fatal_only_on_request(self, module, monkeypatch):
        sources = script("0", "static int unused;")
        assert "unused" in refusal("internal", module, sources)
        monkeypatch.delenv("STAPY_WERROR")
        assert module(sources).exists()

    def test_a_part_that_does_not_compile(self, module):
        assert "not_in_this_kernel" in refusal("internal", module, script("sp_broken()"))

    def test_a_symbol_that_is_not_exported(self, module):
        sources = embedded("long kallsyms_lookup_name(void); return kallsyms_lookup_name();")
        assert "'kallsyms_lookup_name'" in refusal("undefined-symbol", module, sources)

    def test_wide_division_on_arm(self, module):
        sources = embedded("static volatile long long n; return 9 / n;")
        assert "div64_s64" in refusal("undefined-symbol", module, sources)

    def test_a_missing_compiler(self, module):
        target = named("debian11-armhf")._replace(cross_compile="vax-linux-gnu-")
        said = refusal("missing-compiler", module, script("0"), target)
        assert "vax-linux-gnu-gcc" in said and "gcc-vax-linux-gnu" in said

    @pytest.mark.parametrize(("missing", "package"), [("make", "make"), ("-ld", "binutils-arm")])
    def test_a_missing_tool(self, missing, package, module, monkeypatch, tmp_path):
        target = altered("debian11-armhf", release=missing)
        for name in ("make", *(target.cross_compile + tool for tool in ("gcc", "as", "ld"))):
            if not name.endswith(missing):
                (tmp_path / name).symlink_to(shutil.which(name))
        monkeypatch.setenv("PATH", str(tmp_path))
        assert f"apt install {package}" in refusal("missing-tool", module, script("0"), target)

    def test_a_compiler_for_another_processor(self, module):
        arguments = ("CC=aarch64-linux-gnu-gcc",)
        said = refusal("unsuitable-compiler", module, script("0"), make_arguments=arguments)
        assert "-B CC=" in said

    def test_a_kernel_without_modules(self, module):
        target = altered("debian11-armhf", without=["CONFIG_MODULES"])
        refusal("no-module-support", module, script("0"), target)

    def test_trees_that_cannot_be_used(self, module, tmp_path):
        target = altered("debian11-armhf", tree=tmp_path)
        refusal("unbuilt-kernel-tree", module, script("0"), target)
        write_files(tmp_path, {"Module.symvers": b"", "Makefile": b"$(error out of order)"})
        assert "out of order" in refusal("kbuild-failed", module, script("0"), target)
        target = altered("debian11-armhf", tree=tmp_path / "my tree")
        refusal("unusable-path", module, script("0"), target)

    @pytest.mark.parametrize(
        ("code", "options"),
        [
            *(
                ("bad-module-name", {"module_name": n})
                for n in ("", "a-b", "../a", "a\n", "x" * 56)
            ),
            *(("bad-define", {"defines": (d,)}) for d in ("", "1A", "A=1\n2", "A=\\")),
            *(("bad-make-argument", {"make_arguments": (a,)}) for a in ("clean", "-j", "=1")),
        ],
    )
    def test_bad_options(self, code, options, module):
        refusal(code, module, script("0"), **options)


class TestPrograms:
    def test_a_user_script(self, user_script, reports):
        assert output_of(user_script(script("sp_double(21)"))) == "42\n"
        reports.messages.clear()
        assert output_of(user_script(script("sp_double(4)"))) == "8\n"
        assert reports.messages == []

    def test_kept_sources_build_with_make(self, user_script, tmp_path):
        sources = embedded('return atoi("20") + MORE;', "#include <stdlib.h>")
        built = user_script(sources, module_name="sum", defines=("MORE=3",), keep_in=tmp_path)
        make(directory=tmp_path)
        assert output_of(built) == output_of(tmp_path / "sum") == "23\n"

    def test_errors_in_embedded_c(self, user_script):
        assert "script.stp:40" in refusal("embedded-c", user_script, embedded("return nonesuch;"))
        sources = embedded('int printk(char *); return printk("");')
        assert "'printk'" in refusal("undefined-symbol", user_script, sources)

    def test_sanitizers_stop_the_program(self, user_script, monkeypatch):
        monkeypatch.setenv("STAPY_SANITIZE", "1")
        built = user_script(script("1 << sp_double(40)"))
        finished = subprocess.run([built], capture_output=True, text=True)
        assert finished.returncode != 0 and "shift exponent" in finished.stderr

    def test_the_runner_has_the_module_back_end(self, home, reports):
        assert output_of(build_runner(named(None), reports, runtime=home / "runtime")) == "-1\n"

    def test_programs_are_static_and_for_the_userland(self, home, reports, user_script):
        name = "debian11-arm64-armhf"
        runner = build_runner(named(name), reports, runtime=home / "runtime")
        for program in (runner, user_script(script("0"), name)):
            with program.open("rb") as file:
                assert ELFFile(file)["e_machine"] == "EM_ARM"
            assert not {".interp", ".symtab"} & sections(program).keys()

    def test_a_program_follows_its_source(self, reports, tmp_path):
        source = tmp_path / "say.c"
        for word in ("one", "two"):
            source.write_text(f'#include <stdio.h>\nint main(void) {{ puts("{word}"); }}')
            assert output_of(build_program(named(None), "say", [source], reports)) == f"{word}\n"
