"""`paravec info`."""

from absl import flags

from paravec_jax.storage.manifest import read_manifest
from paravec_jax.storage.values import decode_options


def define(values: flags.FlagValues) -> None:
    """It has no flags."""


def run(values: flags.FlagValues, model_directory: str) -> None:
    manifest = read_manifest(model_directory)
    versions = ", ".join(f"{name} {version}" for name, version in manifest["written_by"].items())
    if "unicode_version" in manifest:
        versions += f", Unicode {manifest['unicode_version']}"
    print(f"{manifest['estimator']} in format {manifest['version']}, written by {versions}")
    sizes = (name for name in ("documents", "classes", "words", "ngrams") if name in manifest)
    print(", ".join(f"{manifest[name]:,} {name}" for name in sizes))
    if manifest["coverage"]:
        words, tokens = manifest["coverage"]["words"], manifest["coverage"]["tokens"]
        print(f"Word vectors cover {words:.1%} of words, {tokens:.1%} of tokens")
    if manifest["history"]:
        last_epoch = manifest["history"][-1]
        losses = ", ".join(f"{name} {value:.4f}" for name, value in last_epoch.items())
        print(f"After {len(manifest['history'])} epochs: {losses}")
    print()
    used = decode_options(manifest["used"])
    print(*(f"{name} = {value!r}" for name, value in used.items() if value is not None), sep="\n")
