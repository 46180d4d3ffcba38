# Templates also write numbers into attributes, where a browser reads only a decimal point.
DECIMAL_SEPARATOR = "."
THOUSAND_SEPARATOR = "\N{NO-BREAK SPACE}"
