"""What the 3GPP standard fixes: tables, block sizes, codebooks, delay profiles and antenna correlation."""
