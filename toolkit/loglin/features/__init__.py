"""From audio or stored features to the input of the acoustic model."""
