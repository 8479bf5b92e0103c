/* A library with no code: a plug-in, or a vendor's file name for the stand-in that it depends on.
 */
const int standin_empty = 0;
