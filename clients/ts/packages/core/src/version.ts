/** The level of Attest that this client is compatible with. */
export const VERSION = "1.1.0";
/** The only engine version that this client accepts. */
export const ENGINE_VERSION = "1.1.0";
export const PROTOCOL_VERSION = 1;
