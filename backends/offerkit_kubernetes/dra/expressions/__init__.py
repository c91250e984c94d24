"""The workings of `dra.cel`. Nothing else imports these modules."""
