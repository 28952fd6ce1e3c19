"""The search for one short first-match list.

1. `cost_matrix` bins the columns, and adds synthetic rows between the real ones. A teacher, or the model that
   is imitated, answers for all rows. Rules fitted to those answers too depend less on the luck of the sample.
2. `search` anneals the whole list, by the sweeps of `kernel`.
3. `finish` refits the answers and the thresholds to the real rows. Under a budget or monotone columns,
   `falling` puts the rules in order.
4. `trials` repeats all that without each fold, for the held-out scores.
"""
