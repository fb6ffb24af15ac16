"""`python -m paravec_jax` is the `paravec` command."""

from paravec_jax.cli.main import main

if __name__ == "__main__":
    main()
