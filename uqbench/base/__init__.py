"""The plug-in interfaces: methods, benchmarks, data sets, networks and predictions."""
