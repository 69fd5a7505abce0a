"""How a study's runs are gathered and kept. This package knows a study only by its `Spec`."""
