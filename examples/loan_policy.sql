-- An invented lending policy for loans.csv, with the kind of faults that years of edits leave behind.
CREATE VIEW decisions AS
WITH ratios AS (
  SELECT *, 1.0 * amount / NULLIF(price, 0) AS financed FROM loans
)
SELECT
  id,
  CASE
    WHEN records = 'yes' AND seniority < 5 THEN 'decline'
    WHEN job = 'partime' OR income < 70 THEN 'refer'
    WHEN job = 'partime' AND financed > 0.8 THEN 'decline'
    WHEN financed > 0.9 AND home <> 'owner' THEN 'refer'
    ELSE 'approve'
  END AS decision
FROM ratios;
