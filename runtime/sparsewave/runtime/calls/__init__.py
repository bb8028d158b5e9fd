"""The one road from a Python call to a launch. `call.run` is the way in."""
