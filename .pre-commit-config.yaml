# The hooks run the versions that pyproject.toml pins: pip install --editable . --group dev
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: mypy
        language: system
        types: [python]
        pass_filenames: false
      - id: imports
        name: import contracts
        entry: env PYTHONPATH=benchmarks:bundle:compiler:runtime:tools lint-imports
        language: system
        types: [python]
        pass_filenames: false
      - id: trailing-whitespace
        name: trailing whitespace
        entry: trailing-whitespace-fixer
        language: system
        types: [text]
      - id: end-of-file
        name: one newline at the end of a file
        entry: end-of-file-fixer
        language: system
        types: [text]
      - id: yaml
        name: YAML syntax
        entry: check-yaml
        language: system
        types: [yaml]
      - id: merge-markers
        name: merge markers
        entry: check-merge-conflict --assume-in-merge
        language: system
        types: [text]
      - id: large-files
        name: files over 500 kB
        entry: check-added-large-files --enforce-all --maxkb=500
        language: system
