"""Makes slim text: the preprocessor's output without the libraries' declarations that the project can't reach.

`reach` searches for what must stay, starting from the `roots`. It uses `names` and `calls` to follow the names in kept
code, and `conditions` to rule out overloads and specializations. `needs` defines its terms. `text` and `render` write
the result. docs/speed.md gives the argument for each kind of declaration that is left out.
"""
