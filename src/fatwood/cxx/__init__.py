"""The C++ front end: tokens, line markers, the outline of declarations, and edits.

It reads the preprocessor's output, so it has no code for macros, conditions or includes. It doesn't know which names
are types. A declaration whose form leaves any doubt is of the kind `UNKNOWN`.
"""
