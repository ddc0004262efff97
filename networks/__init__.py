"""The built-in main networks: one file for each family, discovered by the core.

A file has a `revision`, lists some `NAMES`, and defines one of these functions. Each takes a name,
and returns None unless the name is of its family. Otherwise it returns:

    layers     a function from `input_shape` and `outputs` to an `nn.Sequential` of convolutions
               and dense layers that keep torch's default initialisation
    factory    a function that builds any `nn.Module`, as `--network FILE.py:function` names one
    backbone   a function that loads a frozen module from images in 0..1 to features
    text       a function that loads a frozen model from tokens to features

It may also define `pinned`, from a name to that of the exact weights, and `presets`, from a
built-in method's name and a problem to the settings that suit the family.
"""
