"""How a study's runs are gathered and kept. This room knows a study only by its `Spec`."""
