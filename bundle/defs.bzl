"""The rule that builds an HSACO bundle."""

_VALUED_FLAGS = ["abi_version", "block_size", "mapping", "operation", "tile_size", "wavefront_size"]

def _sparsewave_bundle_impl(ctx):
    folder = ctx.actions.declare_directory(ctx.label.name)
    args = ctx.actions.args()
    args.add(ctx.file.src)
    args.add("--output", folder.path)
    args.add("--chip", ctx.attr.chip)
    for name in _VALUED_FLAGS:
        if getattr(ctx.attr, name):
            args.add("--%s=%s" % (name.replace("_", "-"), getattr(ctx.attr, name)))
    args.add_joined(ctx.attr.target_features, join_with = ",", format_joined = "--features=%s")
    if ctx.attr.fused:
        args.add("--fused")
    ctx.actions.run(
        executable = ctx.executable._tool,
        arguments = [args],
        inputs = [ctx.file.src],
        outputs = [folder],
        mnemonic = "SparseWaveBundle",
        progress_message = "Bundling %{input} for " + ctx.attr.chip,
    )
    return [DefaultInfo(files = depset([folder]), runfiles = ctx.runfiles([folder]))]

sparsewave_bundle = rule(
    _sparsewave_bundle_impl,
    doc = """A folder with the target's name, as `sparsewave-bundle` writes it.

Each attribute is that tool's flag of the same name, and has the flag's default when left out.
""",
    attrs = {
        "abi_version": attr.int(),
        "block_size": attr.int(),
        "chip": attr.string(mandatory = True),
        "fused": attr.bool(),
        "mapping": attr.string(),
        "operation": attr.string(),
        "src": attr.label(allow_single_file = [".mlir"], mandatory = True),
        "target_features": attr.string_list(doc = "`--features`; Bazel owns that name."),
        "tile_size": attr.int(),
        "wavefront_size": attr.int(),
        "_tool": attr.label(default = "//tools:sparsewave-bundle", executable = True, cfg = "exec"),
    },
)
