"""From a build to its objects: variables, ResourceSets, and what Flux leaves as it is."""
