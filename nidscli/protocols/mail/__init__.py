"""SMTP, POP3 and IMAP."""
