"""`nids scan --case`: adding inputs to a case, and judging them with what it holds. flows/case/ has its files."""
