"""What every layer of the compiler stands on: the bindings, errors, passes and the builder."""
