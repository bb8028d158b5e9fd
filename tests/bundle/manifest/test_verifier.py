"""`sparsewave-bundle --verify` on bundles of manifest version 1, whole and damaged."""

import copy
import dataclasses
import hashlib
import json
import os
import re
import shutil

import pytest

from sparsewave.bundle.manifest import contents
from sparsewave.bundle.manifest.fields import BundleError
from sparsewave.bundle.manifest.folder import read_bundle
from sparsewave.bundle.manifest.verifier import verify
from sparsewave.bundle.manifest.writer import LRRT_KEYS, files_of
from sparsewave.tools import bundle as tool
from tests.support.bundles import VERSION1, manifest_of

REMOVED = object()


@pytest.fixture
def spmm(tmp_path):
    return shutil.copytree(VERSION1 / "spmm", tmp_path / "spmm", copy_function=shutil.copyfile)


@pytest.fixture
def attention(tmp_path):
    return shutil.copytree(VERSION1 / "attention", tmp_path / "six", copy_function=shutil.copyfile)


@pytest.fixture
def refusal(capsys):
    def refusal(folder):
        assert tool.main(["--verify", str(folder)]) == 1
        output, error = capsys.readouterr()
        assert not output
        assert error.count("\n") == 1
        return error.partition(f"{folder}: ")[2]

    return refusal


def changed(manifest, field, value):
    manifest = parent = copy.deepcopy(manifest)
    *steps, last = (int(step) if step.isdecimal() else step for step in re.findall(r"\w+", field))
    for step in steps:
        parent = parent[step]
    if value is REMOVED:
        del parent[last]
    else:
        parent[last] = value
    return manifest


def change(folder, field, value):
    (folder / "manifest.json").write_text(json.dumps(changed(manifest_of(folder), field, value)))


def replace_code(folder, code):
    (folder / "kernels.hsaco").write_bytes(code)
    change(folder, "kernels[0].sparsewave.hsaco_sha256", hashlib.sha256(code).hexdigest())


def fields_of(value, path=""):
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield f"{path}.{step}", inner
            yield from fields_of(inner, f"{path}.{step}")


@pytest.mark.parametrize("name", ["spmm", "attention"])
def test_version_1_is_still_read_and_written(request, name):
    folder = request.getfixturevalue(name)
    stored = {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*.*")}
    assert files_of(read_bundle(folder)) == stored
    values = [value for _, value in fields_of(manifest_of(folder)) if isinstance(value, str)]
    assert LRRT_KEYS.isdisjoint(values)


def test_spmm_needs_no_top_level_description(spmm, refusal):
    change(spmm, "sparsewave", REMOVED)
    assert read_bundle(spmm).kernels[0].n == 37
    change(spmm, "kernels[0].grid[0]", "ceil_div(n, 4) * 64")
    assert refusal(spmm).startswith("kernels[0].grid[0]")


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("manifest_version", 2),
        ("manifest_version", True),
        ("manifest_version", 1.0),
        ("target", "gfx1100"),
        ("target", "sm_90"),
        ("kernels", []),
        ("kernels", {}),
        ("kernels[0]", "spmm"),
        ("kernels[0].name", "other"),
        ("kernels[0].symbol", "other_kernel"),
        ("kernels[0].symbol", "main_kernel.kd"),
        ("kernels[0].code_object", "../spmm/kernels.hsaco"),
        ("kernels[0].code_object", "/kernels.hsaco"),
        ("kernels[0].code_object", "kernels\0.hsaco"),
        ("kernels[0].code_object", "k" * 5000),
        ("kernels[0].code_object", "."),
        ("kernels[0].args", []),
        ("kernels[0].args[1].name", "rowOffsets"),
        ("kernels[0].args[1].type", "i32"),
        ("kernels[0].args[0].offset", False),
        ("kernels[0].args[1].offset", 12),
        ("kernels[0].args[4].size", 4),
        ("kernels[0].kernarg_size", 48),
        ("kernels[0].kernarg_size", REMOVED),
        ("kernels[0].block[0]", 128),
        ("kernels[0].block[1]", True),
        ("kernels[0].grid[0]", "ceil_div(n, 1) * 64"),
        ("kernels[0].grid[0]", "ceil_div(n,2) * 64"),
        ("kernels[0].grid[2]", 2),
        ("kernels[0].shared_memory_bytes", 16),
        ("kernels[0].workspace_bytes", 16),
        ("kernels[0].sparsewave.fixed_group_segment_bytes", 16),
        ("kernels[0].sparsewave.wavefront_size", 64),
        ("kernels[0].sparsewave.tile_size", 0),
        ("kernels[0].sparsewave.mapping", "thread-per-position"),
        ("kernels[0].sparsewave.launch_n", "output_elements"),
        ("kernels[0].sparsewave.fixed_output_rows", 36),
        ("sparsewave.buffers[1].tensor.shape[1]", 5),
        ("sparsewave.specialization.output_rows", -1),
    ],
    ids=lambda value: str(value)[:40] if value is not REMOVED else "removed",
)
def test_a_changed_field_is_named(spmm, refusal, field, value):
    change(spmm, field, value)
    assert refusal(spmm).startswith(field)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("kernels[1].name", "sparse_attention_exp", "kernels[1].name is a duplicate"),
        ("kernels[1]", REMOVED, 'kernels lacks "sparse_attention_normalize"'),
        ("kernels[2].grid[0]", "ceil_div(n, 32) * 64", "kernels[2].grid[0]"),
        ("kernels[5].args[3].tensor.dtype", "fp64", "kernels[5].args[3].tensor.dtype"),
        ("sparsewave.buffers[1].name", "columnIndices", "sparsewave.buffers[1].name is a dup"),
        ("sparsewave", REMOVED, "sparsewave is missing"),
        ("kernels[0].extra", 1, 'kernels[0] has the unknown key "extra"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_changed_attention_bundle(attention, refusal, field, value, message):
    change(attention, field, value)
    assert refusal(attention).startswith(message)


def test_no_field_can_be_of_another_type_or_absent(spmm):
    manifest, files = manifest_of(spmm), files_of(read_bundle(spmm))
    for at, (field, _) in enumerate(fields_of(manifest)):
        for value in ([[]], {"name": None}, 0.5)[at % 3], REMOVED:
            if (field, value) != (".sparsewave", REMOVED):
                text = json.dumps(changed(manifest, field, value)).encode()
                with pytest.raises(BundleError):
                    verify({**files, "manifest.json": text}.__getitem__)


@pytest.mark.parametrize(
    ("rewrite", "message"),
    [
        (lambda text: text[:-20], "not valid JSON"),
        (lambda text: "", "not valid JSON"),
        (lambda text: "\udcff" + text, "not valid JSON"),
        (lambda text: "9" * 5000, "not valid JSON"),
        (lambda text: "[" * 200_000, "nested too deeply"),
        (lambda text: f"[{text}]", "the manifest is a list, but must be an object"),
        (lambda text: text.replace('"target"', '"target": "x", "target"'), 'key, "target"'),
        (lambda text: text.replace("main_kernel", r"\u006dain_kernel"), "backslash"),
        (lambda text: json.dumps(json.loads(text), sort_keys=True), "keys in the order"),
    ],
)
def test_damaged_json(spmm, refusal, rewrite, message):
    file = spmm / "manifest.json"
    file.write_text(rewrite(file.read_text()), errors="surrogateescape")
    assert message in refusal(spmm)


@pytest.mark.parametrize(
    "damage", [lambda code: code[:2000] + bytes([code[2000] ^ 1]) + code[2001:], lambda c: c[:-1]]
)
def test_a_flipped_byte_or_a_truncated_code_object(spmm, refusal, damage):
    file = spmm / "kernels.hsaco"
    file.write_bytes(damage(file.read_bytes()))
    assert refusal(spmm).startswith("kernels[0].sparsewave.hsaco_sha256 does not match")


def test_a_truncated_code_object_with_its_own_hash(spmm, refusal):
    replace_code(spmm, (spmm / "kernels.hsaco").read_bytes()[:3000])
    assert refusal(spmm).startswith("kernels[0].code_object cannot be loaded")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"\x7fELF\x02\x01\x01\x40\x03", b"\x7fELF\x02\x01\x01\x40\x02", "code object version 4"),
        (b"global_buffer", b"hidden_printf", 'takes "hidden_printf" at offset 0'),
        (b"\xa6global", b"\xa6region", "global pointers alone"),
    ],
)
def test_code_that_lrrt_cannot_launch(spmm, refusal, old, new, message):
    replace_code(spmm, (spmm / "kernels.hsaco").read_bytes().replace(old, new))
    assert message in refusal(spmm)


def test_code_without_a_hash_table(spmm, refusal, monkeypatch):
    read = contents.read_code_object
    monkeypatch.setattr(
        contents, "read_code_object", lambda c: dataclasses.replace(read(c), has_hash_table=False)
    )
    assert "DT_HASH" in refusal(spmm)


@pytest.mark.parametrize(
    ("name", "field"),
    [("kernels.hsaco", 'kernels[0].code_object, "kernels.hsaco",'), ("manifest.json",) * 2],
)
def test_a_file_that_is_missing_or_elsewhere(spmm, refusal, name, field):
    file = spmm / name
    outside = file.rename(spmm.with_name("spmm-outside"))
    assert refusal(spmm) == f"{field} is missing\n"
    for target, problem in ((outside, "leaves the folder"), (name, "cannot be read")):
        file.symlink_to(target)
        assert refusal(spmm).startswith(f"{field} {problem}")
        file.unlink()
    os.mkfifo(file)
    assert refusal(spmm) == f"{field} is not a regular file\n"


def test_a_linked_folder_of_kernels(attention, refusal):
    (attention / "kernels").symlink_to((attention / "kernels").rename(attention.parent / "out"))
    assert "leaves the folder" in refusal(attention)


def test_links_that_stay_inside_and_links_to_the_folder(spmm):
    (spmm / "kernels.hsaco").rename(spmm / "real.hsaco")
    (spmm / "kernels.hsaco").symlink_to("real.hsaco")
    spmm.with_name("link").symlink_to(spmm)
    assert tool.main(["--verify", str(spmm.with_name("link"))]) == 0


def test_no_folder(tmp_path, refusal):
    assert refusal(tmp_path / "absent") == "there is no such folder\n"


def test_the_manifest_in_place_of_its_folder(spmm, refusal):
    assert refusal(spmm / "manifest.json") == "a bundle is a folder, not a file\n"
