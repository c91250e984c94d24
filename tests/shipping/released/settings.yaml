kubernetes:
  namespace: default # Where submitted applications run, unless their queue names another.
