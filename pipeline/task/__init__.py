"""Who is asked, and when: the protocol, what the data covers, the cohort and the split."""
