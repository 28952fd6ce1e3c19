"""The search for a short sum of rules, which the code calls terms.

1. `sample` bins the columns, and draws the rows that the search reads.
2. `distillation` smooths the outcomes with a teacher, apart from steps that are beyond doubt.
3. `search` adds the term that gains most for each condition, once the others are projected out. It then takes
   out each term in turn, and changes, extends, shortens or drops it. `bands` regroups a column's categories.
4. `learner` chooses the size on held-out folds.
5. `finish` rounds the thresholds on all rows, and `points` fits the points again, shrunk toward the search's.
"""
