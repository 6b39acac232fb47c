# pallint spreads files over the cores itself, so each hook runs serially.
- id: pallint
  name: pallint
  description: Find mistakes in JAX Pallas kernels by reading them.
  entry: pallint check --force-exclude
  language: python
  types_or: [python, jupyter]
  require_serial: true

- id: pallint-fix
  name: pallint fix
  description: Apply pallint's safe fixes, then report what remains.
  entry: pallint fix --apply --force-exclude
  language: python
  types_or: [python, jupyter]
  require_serial: true

- id: pallint-trace
  name: pallint trace
  description: Import the files with the project's own interpreter, and trace their launches.
  entry: pallint check --trace --force-exclude
  language: python
  types: [python]
  require_serial: true
