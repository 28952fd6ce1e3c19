"""Why a row gets its prediction."""
