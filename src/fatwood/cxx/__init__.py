"""The C++ front end: tokens, line markers, the outline of declarations, name lookup and edits.

The front end reads the preprocessor's output, so it never expands a macro or evaluates a condition. It doesn't know
which names are types. A declaration whose form leaves any doubt is of the kind `UNKNOWN`. Each of these modules builds
on those before it: `tokens`, `markers`, `heads`, `outline`, `unit` and `lookup`.

`source_file`, `includes` and `edits` work on files as they are written, before any preprocessing.
"""
