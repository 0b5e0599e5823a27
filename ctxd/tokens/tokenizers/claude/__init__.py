"""Claude's tokenizers, by the rules and vocabularies that Sander Land measured for `ctok`.

Text is normalised, word edges and case are written into it as markers, and the count is the fewest
vocabulary pieces that tile the result.
"""
