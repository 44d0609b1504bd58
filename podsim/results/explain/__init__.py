"""Why a run took its time: the critical path, what limited it, and the sentences that say so."""
