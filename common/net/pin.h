/* pin.h: the digest by which a join string names its farm's CA. */
#pragma once
#include "base/digest.h"

/* Reads the first certificate of `pem`. `alone`, if given, gets that certificate and no other. */
bool pin_of_certificate(struct span pem, struct digest *pin, struct buf *alone);
